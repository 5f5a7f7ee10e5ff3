"""Wraps a fake server, so that it refuses some predictions."""

from tests.support.fakes.serving import Reply


class Refusing:
    """Answers so many predictions, and refuses the rest with an HTTP status or a gRPC code."""

    def __init__(self, statuses, after=0, times=10**6):
        self.statuses, self.refused, self.seen = statuses, range(after, after + times), 0

    def __call__(self, answer):
        def refusing(call):
            is_prediction = call.path.lower().endswith("infer")
            self.seen += is_prediction
            if is_prediction and self.seen - 1 in self.refused:
                return Reply(self.statuses["ModelInfer" in call.path], b"no such column")
            return answer(call)

        return refusing
