"""The parameters that say how to run. Each class is a section of docs/parameters.md."""

from dataclasses import dataclass

from gpu_gbm.params.choices import Choices
from gpu_gbm.params.declaration import command, ignored, not_implemented, runs, supported

_STORAGE = "Storage never changes the model."
_PRECISION = "Training always runs at full precision."
_DASK = "`gpu_gbm.dask`"
_COLUMN = "`name:NAME`, or a number that does not count the label's column"


@dataclass(frozen=True)
class Device:
    """Device and output"""

    device_type: str = runs(
        "auto", "`auto`, `cuda` (or `gpu`), `cuda:N` or `cpu`.", aliases="device"
    )
    gpu_device_id: int = runs(-1, "Which GPU; -1 is the one that holds the input, or the first.")
    num_threads: int = runs(
        0,
        "CPU threads; 0 or less uses all that the process may.",
        aliases="num_thread nthread nthreads n_jobs",
    )
    histogram_pool_size: float = runs(
        -1.0, "Megabytes of histograms to keep; -1 chooses by itself.", aliases="hist_pool_size"
    )
    verbosity: int = runs(1, "Below 0 silent, 0 warnings, 1 or more all.", aliases="verbose")
    deterministic: bool = ignored(False, "Training is always deterministic.")
    force_col_wise: bool = ignored(False, _STORAGE)
    force_row_wise: bool = ignored(False, _STORAGE)
    is_enable_sparse: bool = runs(
        True,
        "Stores only the non-zeros of features for which that is cheaper than a column.",
        aliases="is_sparse enable_sparse sparse",
    )
    enable_bundle: bool = runs(
        True,
        "Lets features that are never non-zero together share a column.",
        aliases="is_enable_bundle bundle",
    )
    gpu_platform_id: int = ignored(-1, "For OpenCL.")
    gpu_use_dp: bool = ignored(False, _PRECISION)
    use_quantized_grad: bool = ignored(False, _PRECISION)
    num_grad_quant_bins: int = ignored(4, _PRECISION)
    quant_train_renew_leaf: bool = ignored(False, _PRECISION)
    stochastic_rounding: bool = ignored(True, _PRECISION)


@dataclass(frozen=True)
class Workers:
    """Several GPUs and machines"""

    num_gpu: int = runs(1, "This machine's GPUs to train on. The CPU ignores it.", range="> 0")
    gpu_device_id_list: tuple[int, ...] = runs((), "Which GPUs to train on; the first predicts.")
    num_machines: int = not_implemented(
        1, "Machines to train on.", aliases="num_machine", range="> 0", instead=_DASK
    )
    machines: tuple[str, ...] = not_implemented(
        (), "Their addresses.", aliases="workers nodes", instead=_DASK
    )
    machine_list_filename: str = ignored(
        "", "One machine never reads it.", aliases="machine_list_file machine_list mlist"
    )
    tree_learner: str = runs(
        "serial",
        "How several GPUs or Dask workers share the work; there `serial` means `data`. Only "
        "`voting`, an approximation, may change the trees.",
        aliases="tree tree_type tree_learner_type",
        choices=Choices(
            ["serial", "feature feature_parallel", "data data_parallel", "voting voting_parallel"]
        ),
    )
    top_k: int = runs(20, "Features that `voting` sums for each leaf.", aliases="topk", range="> 0")
    local_listen_port: int = ignored(
        12400, "Dask's own ports are used.", aliases="local_port port", range="> 0"
    )
    time_out: int = runs(120, "Minutes that a Dask worker waits for the others.", range="> 0")
    pre_partition: bool = ignored(False, "Dask places the rows.", aliases="is_pre_partition")


@dataclass(frozen=True)
class Prediction:
    """Prediction"""

    predict_disable_shape_check: bool = runs(
        False, "For `predict`: leaves out surplus columns, and reads those that are lacking as 0."
    )
    pred_early_stop: bool = runs(
        False, "For `predict`: a classifier or a ranker skips a row's trees once it is sure."
    )
    pred_early_stop_freq: int = runs(10, "Iterations between the checks of `pred_early_stop`.")
    pred_early_stop_margin: float = runs(10.0, "The lead in raw score that counts as sure.")
    start_iteration_predict: int = runs(0, "For the command: the first iteration to predict with.")
    num_iteration_predict: int = runs(-1, "For the command: how many; below 1 means all.")
    predict_raw_score: bool = runs(
        False,
        "For the command: gives raw scores.",
        aliases="is_predict_raw_score predict_rawscore raw_score",
    )
    predict_leaf_index: bool = runs(
        False, "For the command: gives leaves.", aliases="is_predict_leaf_index leaf_index"
    )
    predict_contrib: bool = runs(
        False, "For the command: gives SHAP values.", aliases="is_predict_contrib contrib"
    )


@dataclass(frozen=True)
class Files:
    """Data files"""

    header: bool = runs(
        False,
        "Whether a text file starts with names. If it is not set, the first rows tell.",
        aliases="has_header",
    )
    encoding: str = runs("utf-8", "A text file's encoding, by Python's name, such as `cp1252`.")
    label_column: str = supported(
        "", "A number or `name:NAME`; by default the first.", aliases="label"
    )
    weight_column: str = supported("", f"The weights: {_COLUMN}.", aliases="weight")
    group_column: str = supported(
        "", f"The query ids: {_COLUMN}.", aliases="group group_id query_column query query_id"
    )
    event_column: str = supported("", f"1 for an event and 0 for a censored time: {_COLUMN}.")
    upper_bound_column: str = supported("", f"The latest time of each event: {_COLUMN}.")
    offset_column: str = supported(
        "", f"What to add to the raw scores, in training and in prediction: {_COLUMN}."
    )
    exposure_column: str = supported("", "The same for a column whose logarithm is to be added.")
    ignore_column: str = supported(
        "", "Columns not to learn from, as `1,2` or `name:a,b`.", aliases="ignore_feature blacklist"
    )
    two_round: bool = ignored(
        False, "A file is read once.", aliases="two_round_loading use_two_round_loading"
    )
    precise_float_parser: bool = ignored(False, "Numbers are always read exactly.")
    parser_config_file: str = not_implemented(
        "", "Configures a parser that is compiled into LightGBM."
    )


@dataclass(frozen=True)
class Command:
    """LightGBM's form of the command line"""

    config: str = command("", "A file of `key = value` lines.", aliases="config_file")
    task: str = command(
        "train", "`train`, `predict`, `refit` or `save_binary`.", aliases="task_type"
    )
    data: str = command(
        "", "The data file.", aliases="train train_data train_data_file data_filename"
    )
    valid: tuple[str, ...] = command(
        (),
        "Validation files.",
        aliases="test valid_data valid_data_file test_data test_data_file valid_filenames",
    )
    input_model: str = command(
        "", "The model to continue, predict with or refit.", aliases="model_input model_in"
    )
    output_model: str = runs(
        "LightGBM_model.txt",
        "Where the model goes; in Python, only checkpoints.",
        aliases="model_output model_out",
    )
    output_result: str = command(
        "LightGBM_predict_result.txt",
        "Where predictions go.",
        aliases="predict_result prediction_result predict_name prediction_name pred_name name_pred",
    )
    save_binary: bool = command(
        False, "Also saves `data` with `.bin` added.", aliases="is_save_binary is_save_binary_file"
    )
    saved_feature_importance_type: int = command(0, "In the model file: 0 splits, 1 gain.")
    snapshot_freq: int = runs(
        -1,
        "Saves the model every so many iterations, as `<output_model>.snapshot_iter_<iteration>`.",
        aliases="save_period",
    )
    metric_freq: int = command(
        1, "Prints the metrics every so many iterations.", aliases="output_freq", range="> 0"
    )
    is_provide_training_metric: bool = command(
        False,
        "Evaluates the training data too.",
        aliases="training_metric is_training_metric train_metric",
    )
    convert_model_language: str = not_implemented("", "Writes the model as C++.")
    convert_model: str = ignored(
        "gbdt_prediction.cpp", "For `convert_model_language`.", aliases="convert_model_file"
    )
