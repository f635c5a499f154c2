"""`predict_disable_shape_check` for a file: it is read as the features that it has."""

from gpu_gbm.data.files.features import Expected
from gpu_gbm.data.files.formats import LibSvm
from gpu_gbm.data.files.table import FileTable
from gpu_gbm.data.inputs.any_width import fitted


def expected_in(file: FileTable | LibSvm, expected: Expected) -> Expected:
    """As in LightGBM, columns that go by place include a label unless they are the model's own."""
    if isinstance(file, LibSvm):
        return expected
    width = file.width - len(file.index)
    count = len(expected.schema.names)
    has_label = width not in (count, count - len(expected.schema.ignored))
    schema, features = fitted(expected.schema, file.names, width - has_label)
    unused = {at for at, feature in enumerate(features.tolist()) if feature in expected.unused}
    return Expected(schema, unused | schema.ignored)
