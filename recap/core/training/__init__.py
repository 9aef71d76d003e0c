"""Training for every model: `Trainer` (loop.py) trains a `Task` (task.py), with resumable checkpoints."""
