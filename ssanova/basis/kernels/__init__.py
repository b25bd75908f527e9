"""Kernels on points. A new one joins the table here, and nowhere else."""

from ssanova.basis.kernels.kernel import Kernel
from ssanova.basis.kernels.matern import Matern
from ssanova.basis.kernels.sphere import Spherical
from ssanova.basis.kernels.thin_plate import ThinPlate

# The first that takes a term's number of variables is its default, unless splines are.
KERNELS: dict[str, type[Kernel]] = {
    ThinPlate.name: ThinPlate,
    Spherical.name: Spherical,
    Matern.name: Matern,
}
