"""Files for a job: plug-ins, pretrained weights, public data and probes."""

from fastapi import APIRouter

router = APIRouter()
