"""Issuing and revoking personal credentials."""

from fastapi import APIRouter

router = APIRouter()
