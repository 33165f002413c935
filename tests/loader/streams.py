"""The dataset for the DataLoader job. It has a module of its own, as workers must import it and it imports torch."""

import json

import torch


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, function, items):
        self.function = function
        self.items = items

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        return (json.dumps(self.function(item)) for item in self.items[worker.id :: worker.num_workers])
