FROM python:3.11-slim
COPY pyproject.toml README.md LICENSE /source/
COPY tdleaf /source/tdleaf
RUN pip install --no-cache-dir '/source[s3]' && rm -r /source && useradd --uid 1000 --create-home tdleaf
# The engine is compiled at the first start, for the CPU that it then finds.
USER 1000
WORKDIR /home/tdleaf
EXPOSE 2222
ENTRYPOINT ["tdleaf"]
