"""Uses the bucket `backups` through boto3: backup FOLDER PREFIX, restore PREFIX FOLDER, or presign."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import boto3
import urllib3
from botocore.config import Config

BUCKET = "backups"


def backup(folder: str, prefix: str) -> None:
    s3 = boto3.client("s3")
    for file in Path(folder).rglob("*"):
        if file.is_file():
            s3.upload_file(str(file), BUCKET, f"{prefix}/{file.relative_to(folder)}")


def restore(prefix: str, folder: str) -> None:
    s3 = boto3.client("s3")
    pages = s3.get_paginator("list_objects_v2")
    for page in pages.paginate(Bucket=BUCKET, Prefix=f"{prefix}/", PaginationConfig={"PageSize": 3}):
        for entry in page["Contents"]:
            file = Path(folder, entry["Key"].removeprefix(f"{prefix}/"))
            file.parent.mkdir(parents=True, exist_ok=True)
            s3.download_file(BUCKET, entry["Key"], str(file), ExtraArgs={"ChecksumMode": "ENABLED"})


def presign() -> None:
    """Forms and URLs in both versions of signature, sent as by someone who has no key."""
    http = urllib3.PoolManager(ca_certs=os.environ["AWS_CA_BUNDLE"], retries=False)
    for version in ["s3", "s3v4"]:
        s3 = boto3.client("s3", config=Config(signature_version=version))
        form = s3.generate_presigned_post(
            BUCKET, version + "/${filename}", Conditions=[["content-length-range", 1, 4]]
        )
        for content, status in [(b"form", 204), (b"too long", 400)]:
            answer = http.request("POST", form["url"], fields={**form["fields"], "file": ("a+b é", content)})
            assert answer.status == status, answer.data

        where = {"Bucket": BUCKET, "Key": f"{version}/a+b é"}
        assert http.request("GET", s3.generate_presigned_url("get_object", where)).data == b"form"
        assert http.request("PUT", s3.generate_presigned_url("put_object", where), body=b"url").status == 200
        assert s3.get_object(Bucket=BUCKET, Key=where["Key"])["Body"].read() == b"url"
        assert s3.list_objects_v2(Bucket=BUCKET, Prefix=f"{version}/")["KeyCount"] == 1


COMMANDS: dict[str, Callable[..., None]] = {"backup": backup, "restore": restore, "presign": presign}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*sys.argv[2:])
