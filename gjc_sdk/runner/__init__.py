"""The one runner, which sees a task through across crashes, and its way for a plain prompt."""
