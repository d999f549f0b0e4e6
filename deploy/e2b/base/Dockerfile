# This is the template that E2B's SDKs ask for when they are given none. docs/e2b.md shows how to build it.
ARG BASE=debian:13
FROM $BASE
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential ca-certificates curl git jq nodejs \
        npm passwd procps python-is-python3 python3-dev python3-pip python3-venv sudo unzip wget \
    && rm -rf /var/lib/apt/lists/*

# A sandbox is disposable, so 'pip install' needs no virtual environment.
ENV LANG=C.UTF-8 PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore

# A sandbox reaches the network through a proxy, so sudo must keep its variables.
RUN useradd --create-home --shell /bin/bash user \
    && printf '%s\n' 'user ALL=(ALL:ALL) NOPASSWD: SETENV: ALL' \
        'Defaults env_keep += "*_proxy *_PROXY PIP_*"' > /etc/sudoers.d/user
USER user
WORKDIR /home/user
