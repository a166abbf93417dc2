"""Like a PACS, these senders repeat an image until it is acknowledged, and no more."""

import random
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from queue import Empty, SimpleQueue

from pydicom import dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.pdu import P_DATA_TF

from ecorad_node.demo.run import HOST

SENDERS = 8
CLASSES = (uid.CTImageStorage, uid.SegmentationStorage, uid.VLWholeSlideMicroscopyImageStorage)


class Senders:
    def __init__(self, port, seed):
        self.port, self.queue, self.stop = port, SimpleQueue(), threading.Event()
        self.acknowledged, self.events = [], Counter()
        self.threads = [
            threading.Thread(target=self._run, args=(n, random.Random(f"{seed} {n}")), daemon=True)
            for n in range(SENDERS)
        ]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stop.set()

    def _run(self, number, chance):
        while not self.stop.is_set():
            with suppress(Empty):
                batch = [self.queue.get(timeout=0.2)]
                with suppress(Empty):
                    for _ in range(chance.randrange(6)):
                        batch.append(self.queue.get_nowait())
                self._send(f"PACS{number}", batch, chance)
                for left in batch:
                    self.queue.put(left)
                if batch:
                    time.sleep(0.3)

    def _send(self, title, batch, chance):
        """Take what is acknowledged out of `batch`."""
        entity = AE(title)
        entity.acse_timeout = entity.dimse_timeout = 10
        for sop_class in CLASSES:
            entity.add_requested_context(sop_class, dcmread(batch[0]).file_meta.TransferSyntaxUID)
            entity.add_requested_context(sop_class, uid.ExplicitVRLittleEndian)
        # The line is cut after this many PDUs: in mid-message, or just before the answer.
        left = [chance.randint(1, 2 * len(batch)) if chance.random() < 0.15 else -1]

        def cut(event):
            left[0] -= isinstance(event.pdu, P_DATA_TF)
            if left[0] == 0:
                left[0] = -1
                self.events["aborted associations"] += 1
                event.assoc.dul.socket.socket.shutdown(socket.SHUT_RDWR)

        handlers = [(evt.EVT_PDU_SENT, cut)]
        association = entity.associate(HOST, self.port, ae_title="ECORAD", evt_handlers=handlers)
        with suppress(RuntimeError, ValueError):  # it has ended, or lacks this file's syntax
            while batch and association.is_established:
                status = association.send_c_store(dcmread(batch[0])).get("Status")
                assert status in (0, 0xA700, None), f"status {status:04X}"
                self.events["out-of-resources answers"] += status == 0xA700
                if status != 0:
                    break
                self.acknowledged.append(batch.pop(0))
        association.release()
