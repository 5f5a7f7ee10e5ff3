"""Where the Seldon rules come from: Seldon Core 1.17.1, its last release under Apache 2.0."""

_FILES = "https://github.com/SeldonIO/seldon-core/blob/v1.17.1"
_WRAPPER = f"{_FILES}/python/seldon_core"

PROTO = f"prediction.proto: {_FILES}/proto/prediction.proto"
INTERNAL_API = f"Internal Microservice API: {_FILES}/doc/source/reference/apis/internal-api.md"
WRAPPER_DOCS = f"Seldon Python Component: {_FILES}/doc/source/python/python_component.md"

# These rules are in no document. They are what the Python wrapper's code does.
WRAPPER_METHODS = f"the wrapper's seldon_methods.py: {_WRAPPER}/seldon_methods.py"
WRAPPER_REPLIES = f"the wrapper's utils.py: {_WRAPPER}/utils.py"
WRAPPER_FORMS = f"the wrapper's flask_utils.py: {_WRAPPER}/flask_utils.py"
WRAPPER_METRICS = f"the wrapper's metrics.py: {_WRAPPER}/metrics.py"
