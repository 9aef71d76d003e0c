"""What is a saved model? RECAP, HC-LLM, and importing the authors' checkpoints."""
