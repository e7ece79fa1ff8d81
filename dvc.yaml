# Written by eanbs from its stage table. Edit params.yaml instead.
stages:
  generate:
    desc: Invents synthetic posts and draws their pictures, for the demo.
    cmd: PATH=".venv/bin:$PATH" eanbs stage generate
    deps:
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/data/synthetic.py
    params:
    - demo
    outs:
    - data/demo
    - reports/stages/generate.json
  ingest:
    desc: Reads the sources, and packs every row and image into a few files.
    cmd: PATH=".venv/bin:$PATH" eanbs stage ingest
    deps:
    - data/demo
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/cache.py
    - eanbs/preprocessing
    - eanbs/data
    - eanbs/curation/ingest.py
    - eanbs/curation/ledger.py
    params:
    - sources
    - split.file
    outs:
    - artifacts/rows.parquet
    - artifacts/images
    - reports/stages/ingest.json
  quality:
    desc: Sets aside images that are unreadable, tiny, blank, blurred or placeholders.
    cmd: PATH=".venv/bin:$PATH" eanbs stage quality
    deps:
    - artifacts/rows.parquet
    - artifacts/images
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/cache.py
    - eanbs/preprocessing
    - eanbs/data/shards.py
    - eanbs/curation/quality.py
    - eanbs/curation/ledger.py
    params:
    - quality
    outs:
    - artifacts/screened.parquet
    - reports/stages/quality.json
  dedupe:
    desc: Drops repeats, caps viral pictures, and groups the posts that copy a picture or a text.
    cmd: PATH=".venv/bin:$PATH" eanbs stage dedupe
    deps:
    - artifacts/screened.parquet
    - artifacts/images
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/cache.py
    - eanbs/preprocessing
    - eanbs/data/shards.py
    - eanbs/model/encoders.py
    - eanbs/model/weights.py
    - eanbs/data/copies
    - eanbs/data/labelled.py
    - eanbs/curation/dedupe.py
    - eanbs/curation/ledger.py
    params:
    - dedupe
    - split.protocol
    outs:
    - artifacts/grouped.parquet
    - artifacts/labelled
    - reports/stages/dedupe.json
  split:
    desc: Splits the posts 7:1:2, or as the data gives, and writes the ledger of every row.
    cmd: PATH=".venv/bin:$PATH" eanbs stage split
    deps:
    - artifacts/grouped.parquet
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/cache.py
    - eanbs/data/columns.py
    - eanbs/data/labels.py
    - eanbs/curation/split.py
    - eanbs/curation/ledger.py
    params:
    - split.protocol
    - split.seed
    outs:
    - artifacts/ledger.parquet
    - artifacts/splits.parquet
    - reports/stages/split.json
  validate:
    desc: Checks the posts and the split with Great Expectations, and writes the data report. A failure stops training.
    cmd: PATH=".venv/bin:$PATH" eanbs stage validate
    deps:
    - artifacts/images
    - artifacts/grouped.parquet
    - artifacts/ledger.parquet
    - artifacts/splits.parquet
    - reports/stages/ingest.json
    - reports/stages/quality.json
    - reports/stages/dedupe.json
    - reports/stages/split.json
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/cache.py
    - eanbs/preprocessing
    - eanbs/data/shards.py
    - eanbs/data/columns.py
    - eanbs/data/labels.py
    - eanbs/curation
    - eanbs/reports
    params:
    - split.protocol
    outs:
    - reports/validation.json
    - reports/data.html
    - reports/stages/validate.json
  features:
    desc: Runs the frozen encoders once per distinct text and image.
    cmd: PATH=".venv/bin:$PATH" eanbs stage features
    deps:
    - reports/validation.json
    - artifacts/images
    - artifacts/grouped.parquet
    - artifacts/splits.parquet
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/bundle.py
    - eanbs/verdicts.py
    - eanbs/cache.py
    - eanbs/preprocessing
    - eanbs/data/shards.py
    - eanbs/model
    - eanbs/training
    params:
    - text
    - image
    - model.embeddings
    outs:
    - artifacts/features
    - reports/stages/features.json
  train:
    desc: Trains EANBS on the stored features, and calibrates it on held-out posts.
    cmd: PATH=".venv/bin:$PATH" eanbs stage train
    deps:
    - artifacts/grouped.parquet
    - artifacts/splits.parquet
    - artifacts/features
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/bundle.py
    - eanbs/verdicts.py
    - eanbs/cache.py
    - eanbs/preprocessing
    - eanbs/data/shards.py
    - eanbs/model
    - eanbs/training
    params:
    - seed
    - model
    - train
    - split.protocol
    outs:
    - artifacts/model
    - reports/loss.csv
    - reports/stages/train.json
  evaluate:
    desc: Measures the model on the test split, beside its baselines, and writes the report.
    cmd: PATH=".venv/bin:$PATH" eanbs stage evaluate
    deps:
    - artifacts/grouped.parquet
    - artifacts/splits.parquet
    - artifacts/features
    - artifacts/images
    - artifacts/model
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/bundle.py
    - eanbs/verdicts.py
    - eanbs/cache.py
    - eanbs/preprocessing
    - eanbs/data/shards.py
    - eanbs/model
    - eanbs/training
    - eanbs/reports
    params:
    - split.protocol
    - train.folds
    outs:
    - reports/predictions.parquet
    - reports/metrics.json
    - reports/confusion.csv
    - reports/report.html
    - reports/model_card.html
    - reports/stages/evaluate.json
  export:
    desc: Writes the ONNX bundle, and fails unless onnxruntime matches PyTorch.
    cmd: PATH=".venv/bin:$PATH" eanbs stage export
    deps:
    - artifacts/grouped.parquet
    - artifacts/splits.parquet
    - artifacts/features
    - artifacts/images
    - artifacts/labelled
    - artifacts/model
    - reports/metrics.json
    - reports/model_card.html
    - eanbs/config.py
    - eanbs/workspace.py
    - eanbs/bundle.py
    - eanbs/verdicts.py
    - eanbs/cache.py
    - eanbs/preprocessing
    - eanbs/data/shards.py
    - eanbs/model
    - eanbs/training
    - eanbs/data/copies
    - eanbs/data/labelled.py
    - eanbs/scoring
    - export/eanbs_export
    params:
    - text
    - image
    - quality
    - dedupe.encoder
    - train.folds
    outs:
    - bundle
    - reports/stages/export.json
metrics:
- reports/metrics.json
plots:
- loss:
    x: step
    x_label: epochs, network after network
    y:
      reports/loss.csv:
      - train_loss
      - val_loss
    y_label: cross-entropy
- confusion:
    template: confusion
    x: actual
    y:
      reports/confusion.csv: predicted
