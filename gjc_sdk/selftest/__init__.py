"""`gjc-sdk selftest`: drive the user's GJC through all that this package relies on.

The command (`supervisor`) makes a scratch directory and starts a `worker` process, whose whole
environment is that directory's (`scratch`). The worker serves a scripted model and runs the
`checks`, each as a `case` with a repository and a client of its own. Whichever of the two
processes outlives the other ends everything that was started with the scratch home.
"""

__all__: list[str] = []
