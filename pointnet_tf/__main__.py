"""`python -m pointnet_tf` is the `pointnet-tf` command."""

import sys

from pointnet_tf.cli import main

if __name__ == "__main__":
    sys.exit(main())
