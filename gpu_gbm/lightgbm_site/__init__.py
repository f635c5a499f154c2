"""The folder that the accelerator puts first on the module path."""
