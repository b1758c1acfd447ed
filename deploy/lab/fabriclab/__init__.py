"""A Clos fabric of network namespaces, on this kernel or in a VM, that runs the shipped programs.

    with Lab.start(Spec()) as lab:
        lab.wait_until_warm()
        lab.faults.inject("leaf-0:swp49->spine-0:swp1", Fault(loss_percent=5))
        print(lab.query("incidents"))
"""

from .congestion import Load
from .errors import LabError, Unavailable, UsageError
from .faults import Fault
from .lab import Lab
from .spec import Spec

__all__ = ["Fault", "Lab", "LabError", "Load", "Spec", "Unavailable", "UsageError"]
