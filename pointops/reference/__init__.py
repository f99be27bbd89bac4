"""Each op in plain torch, with the op's own arguments: the specification of its kernels."""
