"""The same as `pointnet-tf evaluate`."""

import sys

from pointnet_tf.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
