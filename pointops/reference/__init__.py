"""The public ops in plain torch, with the ops' own arguments: the specification of the kernels."""
