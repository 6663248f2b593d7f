import os

import pytest

from harness.campaign import Campaign


@pytest.mark.timeout(3600)
def test_a_thousand_faults(network, tmp):
    campaign = Campaign(network, tmp, seed=int(os.environ.get("COORD_SEED", 2)))
    print(campaign.run(faults=1000))
    assert len(campaign.faults) == 8 and campaign.outcomes["succeeded"] > 100
