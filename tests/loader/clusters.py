"""Each engine as a local cluster that listens on 127.0.0.1 alone, and asks no other host for anything.

Each yields ``{name: run}``, where ``run(function, items)`` has the engine compute ``list(map(function, items))``.
"""

import concurrent.futures
import contextlib
import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

WORKERS = 2
METHODS = multiprocessing.get_all_start_methods()


@contextlib.contextmanager
def pools():
    with contextlib.ExitStack() as stack:
        runs = {}
        for method in sorted(METHODS):  # fork first, while there are no threads
            context = multiprocessing.get_context(method)
            pool = stack.enter_context(context.Pool(WORKERS))
            executor = stack.enter_context(concurrent.futures.ProcessPoolExecutor(WORKERS, context))
            executor.submit(int).result()
            runs[f"multiprocessing-{method}"] = lambda function, items, pool=pool: pool.map(function, items, 1)
            runs[f"futures-{method}"] = lambda function, items, executor=executor: list(executor.map(function, items))
        yield runs


@contextlib.contextmanager
def loky():
    import joblib

    def run(function, items):
        return joblib.Parallel(WORKERS, batch_size=1)(joblib.delayed(function)(item) for item in items)

    yield {"joblib": run}


@contextlib.contextmanager
def datasets():
    import datasets

    def run(function, items):
        folder = tempfile.mkdtemp(dir=".")
        datasets.Dataset.from_dict({"item": items}).save_to_disk(folder)
        try:
            mapped = datasets.load_from_disk(folder).map(
                lambda row: {"out": json.dumps(function(row["item"]))}, num_proc=WORKERS
            )
        except Exception:
            left = list(Path(folder).glob("cache-*"))
            assert not left, left
            raise
        return [json.loads(row["out"]) for row in mapped]

    yield {"datasets": run}


@contextlib.contextmanager
def dataloader():
    import torch
    from streams import Stream

    multiprocessing.set_forkserver_preload(["torch"])

    def runner(method):
        return lambda function, items: [
            json.loads(row)
            for row in torch.utils.data.DataLoader(
                Stream(function, items), batch_size=None, num_workers=WORKERS, multiprocessing_context=method
            )
        ]

    yield {f"dataloader-{method}": runner(method) for method in METHODS}


@contextlib.contextmanager
def dask():
    from distributed import Client, LocalCluster

    local = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        host="127.0.0.1", n_workers=WORKERS, threads_per_worker=1, dashboard_address=None, scheduler_kwargs=local
    ) as cluster, Client(cluster) as client:

        def scattered(function, items):
            shared = client.scatter(function, broadcast=True, hash=False)
            return client.gather([client.submit(_call, shared, item, pure=False) for item in items])

        yield {
            "dask": lambda function, items: client.gather(client.map(function, items, pure=False)),
            "dask-scatter": scattered,
        }


def _call(function, item):
    return function(item)


@contextlib.contextmanager
def ray():
    # Even with usage statistics off, Ray asks the clouds' metadata servers where it runs, unless it finds this file.
    Path("home").mkdir()
    Path("home/ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(HOME=os.path.abspath("home"), RAY_USAGE_STATS_ENABLED="0")
    # Otherwise it takes 127.0.0.1 to mean the address that routes to a public DNS server.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    from ray._private.accelerators import get_all_accelerator_resource_names

    with tempfile.TemporaryDirectory(prefix="ray") as scratch:  # short, as sockets go in it
        ray.init(
            address="local",
            _node_ip_address="127.0.0.1",
            num_cpus=WORKERS,
            num_gpus=0,
            resources=dict.fromkeys(get_all_accelerator_resource_names() - {"GPU"}, 0),
            include_dashboard=False,
            object_store_memory=100 << 20,
            log_to_driver=False,
            _temp_dir=scratch,
        )
        task = ray.remote(_call)

        @ray.remote(num_cpus=0)
        class Holder:
            def hold(self, function):
                self.function = function

            def call(self, item):
                return self.function(item)

        def as_tasks(function, items):
            return ray.get([task.remote(function, item) for item in items])

        def as_closure(function, items):
            closure = ray.remote(lambda item: function(item))
            return ray.get([closure.remote(item) for item in items])

        def in_actor(function, items):
            ray.get(actor.hold.remote(function))
            return ray.get([actor.call.remote(item) for item in items])

        try:
            actor = Holder.remote()
            yield {"ray-tasks": as_tasks, "ray-closure": as_closure, "ray-actor": in_actor}
        finally:
            ray.shutdown()


@contextlib.contextmanager
def spark():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable)
    from pyspark.sql import SparkSession, functions

    session = (
        SparkSession.builder.master(f"local[{WORKERS}]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.log.level", "OFF")
        .getOrCreate()
    )

    def as_rdd(function, items):
        return session.sparkContext.parallelize(items, min(len(items), 20)).map(function).collect()

    def as_udf(function, items):
        udf = functions.udf(lambda item: json.dumps(function(item)))
        frame = session.createDataFrame([(item,) for item in items], "item string")
        return [json.loads(row[0]) for row in frame.select(udf("item")).collect()]

    try:
        yield {"spark-rdd": as_rdd, "spark-udf": as_udf}
    finally:
        session.stop()
