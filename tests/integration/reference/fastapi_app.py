"""A plain FastAPI app that takes one record a request. It runs in MLServer's environment.

Its arguments are a listening socket's descriptor, and the path of its OpenAPI page or nothing.
"""

import math
import socket
import sys
import uuid

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI(openapi_url=sys.argv[2] or None)


class Customer(BaseModel):
    size: float
    age: int
    city: str


class Question(BaseModel):
    customer: Customer


@app.get("/healthz")
async def health():
    return "ok"


@app.post("/score")
async def score(question: Question):
    customer = question.customer
    bias = {"Oslo": 0.5, "Lima": -0.5, "Zürich": 0.1}[customer.city]
    risk = 1 / (1 + math.exp(-(0.9 * customer.size - 0.05 * customer.age + bias)))
    return {"id": uuid.uuid4().hex, "risk": risk, "high": risk > 0.5, "model_version": "7"}


config = uvicorn.Config(app, log_level="warning")
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
