"""What all stages share. Nothing here imports a stage."""
