"""The coordinator's class for each scheme of secure aggregation."""

from collections.abc import Mapping

from rescind_coordinator.aggregation.ckks import CkksAggregator
from rescind_coordinator.aggregation.exchange import Aggregator
from rescind_coordinator.aggregation.masking import MaskingAggregator
from rescind_core.kinds.schemes import Scheme

AGGREGATORS: Mapping[Scheme, Aggregator] = {
    "masking": MaskingAggregator(),
    "ckks": CkksAggregator(),
}
