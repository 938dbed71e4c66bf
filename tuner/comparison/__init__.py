"""`tuner compare`: each model's chosen point, trained under several seeds, and paired tests."""
