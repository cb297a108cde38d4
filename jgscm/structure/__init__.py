"""What is worked out once per model and target: sparsity, conservation laws and elimination orders."""
