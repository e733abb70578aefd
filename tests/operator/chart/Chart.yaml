apiVersion: v2
name: widget
description: The same operator as config/default installs.
version: 0.1.0
