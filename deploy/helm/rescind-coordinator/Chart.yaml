apiVersion: v2
name: rescind-coordinator
description: Rescind's coordinator and console
version: 0.3.0
appVersion: "0.3.0"
