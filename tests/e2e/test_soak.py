"""Ten minutes of a healthy fabric."""

from fabriclab import Spec

from .churn import disturb_agents
from .scenario import Scenario


class HealthyLab(Scenario):
    def test_raises_nothing_in_ten_minutes_of_agent_restarts(self) -> None:
        self.start_lab(Spec())
        for turn in range(6):
            disturb_agents(self, turn)
            self.hold(50)
            self.expect_no_fault()
