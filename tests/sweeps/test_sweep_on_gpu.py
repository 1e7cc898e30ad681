import pytest

import gemmviz as gv


@pytest.mark.gpu
def test_a_dask_worker_measures_on_its_gpu(tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        runs = gv.sweep([256, (100, 200, 300)], ["tiled-16"], tmp_path / "runs.nc", power=True, client=client)
    assert runs.status.values.tolist() == ["ok", "ok"], runs.reason.values
    assert (runs.time > 1e-6).all() and (runs.power > 10).all()
    assert gv.load(tmp_path / "runs.nc").identical(runs)
