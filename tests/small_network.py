"""A small PointNet with each kind of part that the paper's has. Most tests train this one, as it compiles sooner."""

from keras import ops

from pointnet_tf import tf_util
from pointnet_tf.nn.transforms import AddIdentity


def get_model(points, num_outputs, bn_decay=None, keep_prob=0.9, reg_weight=0.001):
    net = tf_util.input_conv(points, 16, "conv1", bn_decay=bn_decay)
    offsets = tf_util.fully_connected(ops.max(net, axis=1), 9, "offsets", False, 0, activation_fn=None)
    net = tf_util.apply_transform(net, AddIdentity(3, reg_weight, dtype="float32")(offsets))
    net = tf_util.conv_max_pool(net, 128, "conv2", bn_decay=bn_decay)
    return tf_util.fully_connected(tf_util.dropout(net, keep_prob=keep_prob), num_outputs, "fc", activation_fn=None)
