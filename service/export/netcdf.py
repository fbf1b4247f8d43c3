"""Draws in ArviZ's layout: a `posterior` group, and `sample_stats` if a sampler ran."""

from typing import IO, Any

import h5netcdf
import h5py
import numpy as np
from numpy.typing import NDArray

from engine.draws import Axis, Draws
from service import __version__
from service.export.names import SAMPLE_DIMENSIONS, unused_name

SLAB_VALUES = 2**21

# In HDF5 a slash makes a path and a NUL ends a string.
_SAFE_IN_NAMES = str.maketrans({"/": "\N{DIVISION SLASH}", "\0": "\N{SYMBOL FOR NULL}"})


def write_netcdf(draws: Draws, file: IO[bytes]) -> None:
    with h5netcdf.File(file, "w") as root:
        _write_posterior(_group(root, "posterior", draws), draws)
        if draws.statistics:
            group = _group(root, "sample_stats", draws)
            for name, values in draws.statistics.items():
                _write_statistic(group, name, values)


def _group(root: h5netcdf.File, name: str, draws: Draws) -> h5netcdf.Group:
    group = root.create_group(name)
    group.attrs.update(inference_library="bayesd", inference_library_version=__version__)
    for dimension, size in zip(SAMPLE_DIMENSIONS, draws.values.shape[1:], strict=True):
        _write_dimension(group, dimension, Axis(size))
    return group


def _write_dimension(group: h5netcdf.Group, name: str, axis: Axis) -> None:
    group.dimensions[name] = axis.size
    if axis.labels:
        labels = np.array([label.replace("\0", "\N{SYMBOL FOR NULL}") for label in axis.labels], object)
        group.create_variable(name, (name,), h5py.string_dtype(), labels)
    else:
        group.create_variable(name, (name,), data=np.arange(axis.size))


def _safe(name: str) -> str:
    return name.translate(_SAFE_IN_NAMES) if name.strip(".") else f"_{name}"


def _write_posterior(group: h5netcdf.Group, draws: Draws) -> None:
    taken = set(SAMPLE_DIMENSIONS)
    names = [unused_name(_safe(variable.name), taken) for variable in draws.variables]
    shared: dict[Axis, str] = {}  # variables indexed by one column share its dimension
    _, chains, length = draws.values.shape
    for name, variable in zip(names, draws.variables, strict=True):
        dimensions = list(SAMPLE_DIMENSIONS)
        for place, axis in enumerate(variable.axes):
            dimension = shared.get(axis)
            if dimension is None or dimension in dimensions:
                dimension = unused_name(_safe(axis.name or f"{name}_dim_{place}"), taken)
                _write_dimension(group, dimension, axis)
                if axis.name:
                    shared.setdefault(axis, dimension)
            dimensions.append(dimension)

        stored = group.create_variable(name, dimensions, np.float64)
        values = np.moveaxis(draws.by_variable[variable.name], -1, 0).reshape(chains, length, *variable.shape)
        if values.size <= SLAB_VALUES:
            stored[...] = values
            continue
        step = max(1, SLAB_VALUES // variable.size)  # the file wants the axes in another order, which takes a copy
        for chain in range(chains):
            for start in range(0, length, step):
                stored[chain, start : start + step] = values[chain, start : start + step]


def _write_statistic(group: h5netcdf.Group, name: str, values: NDArray[Any]) -> None:
    if values.dtype == bool:  # NetCDF has no booleans; this is how xarray writes them
        group.create_variable(name, SAMPLE_DIMENSIONS, data=values.astype(np.int8)).attrs["dtype"] = "bool"
    else:
        group.create_variable(name, SAMPLE_DIMENSIONS, data=values)
