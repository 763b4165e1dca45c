"""The resumable batch runner, its journal, its Dask backend and the output folder."""
