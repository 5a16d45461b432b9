apiVersion: v2
name: rescind-silo
description: Rescind's agent, beside a silo's data
version: 0.1.0
