FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/farflung \
    && /opt/farflung/bin/pip install --no-cache-dir --constraint /source/requirements.lock /source

FROM python:3.11-slim
COPY --from=build /opt/farflung /opt/farflung
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home farflung \
    && install -d -o farflung -g farflung /cluster \
        /cluster/north /cluster/south /cluster/east /cluster/west /cluster/harbour /cluster/upland
ENV PATH=/opt/farflung/bin:$PATH NUMBA_CACHE_DIR=/home/farflung/kernels PYTHONUNBUFFERED=1
USER 10001
WORKDIR /cluster
RUN python -c "from farflung.admin.local_cluster import compile_kernels; compile_kernels()"
CMD ["farflung", "--help"]
