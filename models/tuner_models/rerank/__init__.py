"""Re-rankers, one to a file. Importing one does not import torch."""
