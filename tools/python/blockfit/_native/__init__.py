"""The compiled extensions. They find plugins in ../lib, as every installed program does."""
