"""All of the cluster's TensorFlow: the servers, their variables and ops, sessions and hooks."""
