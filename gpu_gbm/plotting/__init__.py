"""Pictures of a model. matplotlib and graphviz are imported only when one is drawn."""

from gpu_gbm.plotting.charts import plot_importance, plot_metric, plot_split_value_histogram
from gpu_gbm.plotting.digraph import create_tree_digraph
from gpu_gbm.plotting.summary import plot_shap_summary
from gpu_gbm.plotting.tree import plot_tree

__all__ = [
    "create_tree_digraph",
    "plot_importance",
    "plot_metric",
    "plot_shap_summary",
    "plot_split_value_histogram",
    "plot_tree",
]
