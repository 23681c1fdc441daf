"""`gjc-sdk selftest`: drive the user's GJC through all that this package relies on.

The command (`supervisor`) makes a scratch directory and starts a `worker` process, whose whole
environment is that directory's (`scratch`). The worker serves a scripted model and runs the
`checks` in series, each of which has a `case`: a repository, a client and a session. Whichever of
the two processes outlives the other ends everything that was started with the scratch home.
"""

__all__: list[str] = []
