"""Files that customers attach to tickets."""

import os

FOLDER = "/srv/helpdesk/attachments"


def read_attachment(name: str) -> bytes:
    with open(os.path.join(FOLDER, name), "rb") as file:
        return file.read()


def read_thumbnail(name: str) -> bytes:
    with open(os.path.join(FOLDER, "thumbnails", os.path.basename(name)), "rb") as file:
        return file.read()
