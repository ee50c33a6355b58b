"""What a training loop does, numbered as in src/runtime/torch/training_loop.h."""

DATA, FORWARD, BACKWARD, UPDATE, EVALUATION, REPLAY, CLEARING, RECEIVING, FAILURE = range(9)
