apiVersion: v2
name: rescind-silo
description: Rescind's agent, which runs beside a silo's data
version: 0.3.0
appVersion: "0.3.0"
