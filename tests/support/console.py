"""A person at the console, over plain HTTP."""

import html
import re

import httpx
import numpy as np
from pydicom import dcmread

from ecorad_node.store import passwords, users

PASSWORD = "correct horse battery"
CHEAP = (2**4, 1, 1)


def words(response):
    """What a page says, without its markup."""
    shown = re.sub(r"(?s)<(style|script)>.*?</\1>", "", response.text)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", shown)).split())


def hidden(response):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', response.text)
    return {name: html.unescape(value) for name, value in found}


def voxels_of(path):
    """The centres of a Segmentation's marked voxels in mm, by the standard's own formula."""
    outline, found = dcmread(path), set()
    shared = outline.SharedFunctionalGroupsSequence[0]
    axes = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    down_mm, across_mm = map(float, shared.PixelMeasuresSequence[0].PixelSpacing)
    planes = outline.pixel_array.reshape(-1, outline.Rows, outline.Columns)
    for groups, plane in zip(outline.PerFrameFunctionalGroupsSequence, planes, strict=True):
        origin = np.array(groups.PlanePositionSequence[0].ImagePositionPatient)
        points = origin + (np.argwhere(plane)[:, ::-1] * [across_mm, down_mm]) @ axes
        found |= set(map(tuple, points.round(2).tolist()))
    return found


class Person(httpx.Client):
    """Paths are within the console."""

    def __init__(self, node, **options):
        trust = node.settings.tls.credentials.client_context() if "https" in node.url else False
        url = f"{node.url}/console"
        super().__init__(base_url=url, trust_env=False, timeout=60, verify=trust, **options)
        self.node = node

    def enrol(self, name, role):
        with self.node.folder.transaction() as db:
            users.add(db, "test", name, role, passwords.hashed(PASSWORD, CHEAP))
        assert self.log_in(name).status_code == 303
        return self

    def log_in(self, name, password=PASSWORD, **more):
        return self.submit(self.get("/login"), "/login", name=name, password=password, **more)

    def submit(self, page, path, **fields):
        """Post a form from a page, which may have been opened long ago."""
        return self.post(path, data=hidden(page) | fields)

    def upload(self, path, content, **params):
        token = hidden(self.get("/password"))["csrf"]
        headers = {"X-CSRF-Token": token, "X-Console": "upload"}
        return self.post(path, content=content, headers=headers, params=params)
