"""A DataFrame JSON server for the fake model. It shares no codec with the harness."""

import json

from tests.fakes.model import BadInput
from tests.fakes.serving import json_reply


class DataFrame:
    def __init__(self, model):
        self.model = model

    def declares(self, urls):
        """Keys to add to the target file, given the url of each protocol served."""
        return {}

    def rest(self, call):
        frame = json.loads(call.body)
        try:
            scores = self.model.predict({name: list(c.values()) for name, c in frame.items()})
        except BadInput as error:
            return json_reply({"error": str(error)}, 400)
        tags = self.model.tags(json.loads(call.headers.get("x-tags", "{}")))
        answers = {str(label): [score] for label, score in enumerate(scores)}
        return json_reply({"predictions": answers}, **{"x-tags": json.dumps(tags)})
