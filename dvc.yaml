# Written by eanbs from its stage table. Edit params.yaml instead.
stages:
  generate:
    desc: Invents synthetic posts and draws their pictures, for the demo.
    cmd: PATH=".venv/bin:$PATH" eanbs stage generate
    deps:
    - eanbs/config.py
    - eanbs/demo.py
    - eanbs/errors.py
    - eanbs/workspace.py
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
    - eanbs/curation/ingest.py
    - eanbs/curation/ledger.py
    - eanbs/curation/shards.py
    - eanbs/errors.py
    - eanbs/files.py
    - eanbs/fingerprints.py
    - eanbs/hashing.py
    - eanbs/post.py
    - eanbs/preprocessing/budget.py
    - eanbs/preprocessing/formats.py
    - eanbs/preprocessing/image_bytes.py
    - eanbs/preprocessing/images.py
    - eanbs/preprocessing/repair.py
    - eanbs/preprocessing/text.py
    - eanbs/preprocessing/video.py
    - eanbs/preprocessing/wordiness.py
    - eanbs/sources/cells.py
    - eanbs/sources/columns.py
    - eanbs/sources/dates.py
    - eanbs/sources/delimited.py
    - eanbs/sources/flat_rows.py
    - eanbs/sources/formats.py
    - eanbs/sources/image_cells.py
    - eanbs/sources/image_files.py
    - eanbs/sources/json_files.py
    - eanbs/sources/labels.py
    - eanbs/sources/layouts.py
    - eanbs/sources/locations.py
    - eanbs/sources/pages.py
    - eanbs/sources/parquet_files.py
    - eanbs/sources/reader.py
    - eanbs/sources/records.py
    - eanbs/sources/sampling.py
    - eanbs/sources/snapshot.py
    - eanbs/sources/survey.py
    - eanbs/sources/tables.py
    - eanbs/sources/text_files.py
    - eanbs/sources/workbooks.py
    - eanbs/workspace.py
    params:
    - sources
    - feed
    - split.file
    outs:
    - artifacts/rows.parquet
    - artifacts/images
    - reports/stages/ingest.json
  quality:
    desc: Sets unusable images aside, reads the words in the others, and takes and embeds their stills.
    cmd: PATH=".venv/bin:$PATH" eanbs stage quality
    deps:
    - artifacts/rows.parquet
    - artifacts/images
    - eanbs/cache.py
    - eanbs/config.py
    - eanbs/copies/store.py
    - eanbs/curation/ledger.py
    - eanbs/curation/posts.py
    - eanbs/curation/quality.py
    - eanbs/curation/shards.py
    - eanbs/demo.py
    - eanbs/encoders/bert.py
    - eanbs/encoders/contents.py
    - eanbs/encoders/dinov2.py
    - eanbs/encoders/encoder.py
    - eanbs/encoders/folder.py
    - eanbs/encoders/loading.py
    - eanbs/encoders/narrow.py
    - eanbs/encoders/padding.py
    - eanbs/encoders/pretrained.py
    - eanbs/encoders/probes.py
    - eanbs/encoders/runtime.py
    - eanbs/encoders/table.py
    - eanbs/encoders/weights.py
    - eanbs/errors.py
    - eanbs/files.py
    - eanbs/hashing.py
    - eanbs/media/examiner.py
    - eanbs/media/open_file.py
    - eanbs/media/stills.py
    - eanbs/post.py
    - eanbs/preprocessing/budget.py
    - eanbs/preprocessing/formats.py
    - eanbs/preprocessing/image_bytes.py
    - eanbs/preprocessing/images.py
    - eanbs/preprocessing/inputs.py
    - eanbs/preprocessing/ngrams.py
    - eanbs/preprocessing/picture_words.py
    - eanbs/preprocessing/pixels.py
    - eanbs/preprocessing/quality.py
    - eanbs/preprocessing/repair.py
    - eanbs/preprocessing/text.py
    - eanbs/preprocessing/tokens.py
    - eanbs/preprocessing/video.py
    - eanbs/preprocessing/wordiness.py
    - eanbs/source_code.py
    - eanbs/workspace.py
    - export/eanbs_export/encoders/exporting.py
    - export/eanbs_export/encoders/fp16.py
    - export/eanbs_export/encoders/graphs.py
    - export/eanbs_export/encoders/int8.py
    - export/eanbs_export/encoders/rewriting.py
    - export/eanbs_export/encoders/samples.py
    - export/eanbs_export/encoders/storing.py
    params:
    - quality
    - dedupe.encoder
    outs:
    - artifacts/screened.parquet
    - artifacts/frames
    - artifacts/stills.sqlite
    - reports/stages/quality.json
  dedupe:
    desc: Drops repeats, caps viral pictures, and groups the posts that copy a picture or a text.
    cmd: PATH=".venv/bin:$PATH" eanbs stage dedupe
    deps:
    - artifacts/screened.parquet
    - artifacts/images
    - artifacts/stills.sqlite
    - reports/stages/quality.json
    - eanbs/cache.py
    - eanbs/config.py
    - eanbs/copies/clustering.py
    - eanbs/copies/clusters.py
    - eanbs/copies/index.py
    - eanbs/copies/labelled.py
    - eanbs/copies/pictures.py
    - eanbs/copies/store.py
    - eanbs/copies/text_search.py
    - eanbs/copies/texts.py
    - eanbs/curation/dedupe.py
    - eanbs/curation/feed.py
    - eanbs/curation/groups.py
    - eanbs/curation/ledger.py
    - eanbs/curation/pictures.py
    - eanbs/curation/posts.py
    - eanbs/curation/repeats.py
    - eanbs/curation/shards.py
    - eanbs/errors.py
    - eanbs/files.py
    - eanbs/hashing.py
    - eanbs/media/stills.py
    - eanbs/post.py
    - eanbs/preprocessing/budget.py
    - eanbs/preprocessing/formats.py
    - eanbs/preprocessing/image_bytes.py
    - eanbs/preprocessing/images.py
    - eanbs/preprocessing/inputs.py
    - eanbs/preprocessing/ngrams.py
    - eanbs/preprocessing/picture_words.py
    - eanbs/preprocessing/pixels.py
    - eanbs/preprocessing/repair.py
    - eanbs/preprocessing/text.py
    - eanbs/preprocessing/tokens.py
    - eanbs/preprocessing/video.py
    - eanbs/preprocessing/wordiness.py
    - eanbs/source_code.py
    - eanbs/workspace.py
    params:
    - dedupe.max_per_image
    - split.protocol
    - quality
    outs:
    - artifacts/grouped.parquet
    - artifacts/labelled
    - artifacts/feed.parquet
    - reports/stages/dedupe.json
  split:
    desc: Splits the posts 7:1:2, or as the data gives, and writes the ledger of every row.
    cmd: PATH=".venv/bin:$PATH" eanbs stage split
    deps:
    - artifacts/grouped.parquet
    - eanbs/config.py
    - eanbs/curation/drawing.py
    - eanbs/curation/ledger.py
    - eanbs/curation/split.py
    - eanbs/errors.py
    - eanbs/hashing.py
    - eanbs/post.py
    - eanbs/preprocessing/budget.py
    - eanbs/preprocessing/formats.py
    - eanbs/preprocessing/image_bytes.py
    - eanbs/preprocessing/images.py
    - eanbs/preprocessing/video.py
    - eanbs/preprocessing/wordiness.py
    - eanbs/sources/cells.py
    - eanbs/sources/columns.py
    - eanbs/sources/labels.py
    - eanbs/workspace.py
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
    - artifacts/frames
    - artifacts/grouped.parquet
    - artifacts/ledger.parquet
    - artifacts/splits.parquet
    - reports/stages/ingest.json
    - reports/stages/quality.json
    - reports/stages/dedupe.json
    - reports/stages/split.json
    - eanbs/config.py
    - eanbs/curation/drawing.py
    - eanbs/curation/expectations.py
    - eanbs/curation/ledger.py
    - eanbs/curation/report.py
    - eanbs/curation/shards.py
    - eanbs/curation/split.py
    - eanbs/curation/validate.py
    - eanbs/errors.py
    - eanbs/files.py
    - eanbs/hashing.py
    - eanbs/pages/render.py
    - eanbs/post.py
    - eanbs/preprocessing/budget.py
    - eanbs/preprocessing/formats.py
    - eanbs/preprocessing/image_bytes.py
    - eanbs/preprocessing/images.py
    - eanbs/preprocessing/video.py
    - eanbs/preprocessing/wordiness.py
    - eanbs/sources/cells.py
    - eanbs/sources/columns.py
    - eanbs/sources/labels.py
    - eanbs/workspace.py
    - eanbs/curation/data.html
    - eanbs/pages/base.html
    - eanbs/pages/base.css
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
    - artifacts/feed.parquet
    - eanbs/cache.py
    - eanbs/config.py
    - eanbs/curation/ledger.py
    - eanbs/curation/posts.py
    - eanbs/curation/shards.py
    - eanbs/demo.py
    - eanbs/encoders/bert.py
    - eanbs/encoders/cnn.py
    - eanbs/encoders/contents.py
    - eanbs/encoders/encoder.py
    - eanbs/encoders/folder.py
    - eanbs/encoders/loading.py
    - eanbs/encoders/narrow.py
    - eanbs/encoders/padding.py
    - eanbs/encoders/pretrained.py
    - eanbs/encoders/probes.py
    - eanbs/encoders/runtime.py
    - eanbs/encoders/table.py
    - eanbs/encoders/weights.py
    - eanbs/errors.py
    - eanbs/files.py
    - eanbs/hashing.py
    - eanbs/jobs/cluster.py
    - eanbs/model/features.py
    - eanbs/post.py
    - eanbs/preprocessing/budget.py
    - eanbs/preprocessing/formats.py
    - eanbs/preprocessing/image_bytes.py
    - eanbs/preprocessing/images.py
    - eanbs/preprocessing/inputs.py
    - eanbs/preprocessing/ngrams.py
    - eanbs/preprocessing/picture_words.py
    - eanbs/preprocessing/pixels.py
    - eanbs/preprocessing/quality.py
    - eanbs/preprocessing/repair.py
    - eanbs/preprocessing/text.py
    - eanbs/preprocessing/tokens.py
    - eanbs/preprocessing/video.py
    - eanbs/preprocessing/wordiness.py
    - eanbs/source_code.py
    - eanbs/training/description.py
    - eanbs/training/device.py
    - eanbs/training/encoding.py
    - eanbs/training/features.py
    - eanbs/workspace.py
    - export/eanbs_export/encoders/exporting.py
    - export/eanbs_export/encoders/fp16.py
    - export/eanbs_export/encoders/graphs.py
    - export/eanbs_export/encoders/int8.py
    - export/eanbs_export/encoders/on_cluster.py
    - export/eanbs_export/encoders/rewriting.py
    - export/eanbs_export/encoders/samples.py
    - export/eanbs_export/encoders/storing.py
    params:
    - text
    - image
    - model.embeddings
    - quality
    outs:
    - artifacts/features
    - reports/stages/features.json
  train:
    desc: Trains EANBS on the stored features, and calibrates it on held-out posts.
    cmd: PATH=".venv/bin:$PATH" eanbs stage train
    deps:
    - artifacts/grouped.parquet
    - artifacts/splits.parquet
    - artifacts/feed.parquet
    - artifacts/features
    - eanbs/config.py
    - eanbs/curation/folds.py
    - eanbs/curation/ledger.py
    - eanbs/curation/posts.py
    - eanbs/curation/shards.py
    - eanbs/encoders/contents.py
    - eanbs/encoders/runtime.py
    - eanbs/errors.py
    - eanbs/files.py
    - eanbs/hashing.py
    - eanbs/metrics.py
    - eanbs/model/blocks.py
    - eanbs/model/familiarity.py
    - eanbs/model/features.py
    - eanbs/model/linear.py
    - eanbs/model/network.py
    - eanbs/model/predictor.py
    - eanbs/post.py
    - eanbs/preprocessing/budget.py
    - eanbs/preprocessing/formats.py
    - eanbs/preprocessing/image_bytes.py
    - eanbs/preprocessing/images.py
    - eanbs/preprocessing/inputs.py
    - eanbs/preprocessing/ngrams.py
    - eanbs/preprocessing/picture_words.py
    - eanbs/preprocessing/pixels.py
    - eanbs/preprocessing/quality.py
    - eanbs/preprocessing/repair.py
    - eanbs/preprocessing/text.py
    - eanbs/preprocessing/tokens.py
    - eanbs/preprocessing/video.py
    - eanbs/preprocessing/wordiness.py
    - eanbs/source_code.py
    - eanbs/training/baselines.py
    - eanbs/training/blend.py
    - eanbs/training/calibration.py
    - eanbs/training/dataset.py
    - eanbs/training/description.py
    - eanbs/training/device.py
    - eanbs/training/familiarity.py
    - eanbs/training/initial_state.py
    - eanbs/training/loop.py
    - eanbs/training/new_story.py
    - eanbs/training/one_fold.py
    - eanbs/training/record.py
    - eanbs/training/ridge.py
    - eanbs/training/stories.py
    - eanbs/training/train.py
    - eanbs/verdicts.py
    - eanbs/workspace.py
    params:
    - seed
    - model
    - train
    outs:
    - artifacts/model
    - reports/loss.csv
    - reports/stages/train.json
  export:
    desc: Writes the ONNX bundle, and fails unless onnxruntime matches PyTorch.
    cmd: PATH=".venv/bin:$PATH" eanbs stage export
    deps:
    - artifacts/grouped.parquet
    - artifacts/splits.parquet
    - artifacts/feed.parquet
    - artifacts/features
    - artifacts/images
    - reports/stages/quality.json
    - artifacts/model
    - eanbs/bundle.py
    - eanbs/cache.py
    - eanbs/config.py
    - eanbs/copies/store.py
    - eanbs/copies/texts.py
    - eanbs/curation/folds.py
    - eanbs/curation/ledger.py
    - eanbs/curation/posts.py
    - eanbs/curation/quality.py
    - eanbs/curation/shards.py
    - eanbs/demo.py
    - eanbs/encoders/bert.py
    - eanbs/encoders/cnn.py
    - eanbs/encoders/contents.py
    - eanbs/encoders/dinov2.py
    - eanbs/encoders/encoder.py
    - eanbs/encoders/folder.py
    - eanbs/encoders/loading.py
    - eanbs/encoders/narrow.py
    - eanbs/encoders/padding.py
    - eanbs/encoders/pretrained.py
    - eanbs/encoders/probes.py
    - eanbs/encoders/runtime.py
    - eanbs/encoders/table.py
    - eanbs/encoders/weights.py
    - eanbs/errors.py
    - eanbs/evaluation/measures.py
    - eanbs/evaluation/measuring.py
    - eanbs/evaluation/mislabelled.py
    - eanbs/evaluation/outlook.py
    - eanbs/evaluation/plots.py
    - eanbs/evaluation/report.py
    - eanbs/evaluation/summary.py
    - eanbs/evaluation/workspace_report.py
    - eanbs/files.py
    - eanbs/fingerprints.py
    - eanbs/hashing.py
    - eanbs/jobs/cluster.py
    - eanbs/jobs/frame.py
    - eanbs/jobs/output.py
    - eanbs/jobs/parts.py
    - eanbs/jobs/resuming.py
    - eanbs/media/examiner.py
    - eanbs/media/open_file.py
    - eanbs/media/stills.py
    - eanbs/metrics.py
    - eanbs/model/blocks.py
    - eanbs/model/familiarity.py
    - eanbs/model/features.py
    - eanbs/model/linear.py
    - eanbs/model/network.py
    - eanbs/model/predictor.py
    - eanbs/pages/render.py
    - eanbs/post.py
    - eanbs/preprocessing/budget.py
    - eanbs/preprocessing/formats.py
    - eanbs/preprocessing/image_bytes.py
    - eanbs/preprocessing/images.py
    - eanbs/preprocessing/inputs.py
    - eanbs/preprocessing/ngrams.py
    - eanbs/preprocessing/picture_words.py
    - eanbs/preprocessing/pixels.py
    - eanbs/preprocessing/quality.py
    - eanbs/preprocessing/repair.py
    - eanbs/preprocessing/text.py
    - eanbs/preprocessing/tokens.py
    - eanbs/preprocessing/video.py
    - eanbs/preprocessing/wordiness.py
    - eanbs/scoring/columns.py
    - eanbs/scoring/detector.py
    - eanbs/scoring/engine.py
    - eanbs/scoring/fit.py
    - eanbs/scoring/frames.py
    - eanbs/scoring/profile.py
    - eanbs/scoring/scorer.py
    - eanbs/scoring/why.py
    - eanbs/source_code.py
    - eanbs/sources/cells.py
    - eanbs/sources/columns.py
    - eanbs/sources/delimited.py
    - eanbs/sources/flat_rows.py
    - eanbs/sources/formats.py
    - eanbs/sources/image_cells.py
    - eanbs/sources/image_files.py
    - eanbs/sources/json_files.py
    - eanbs/sources/layouts.py
    - eanbs/sources/locations.py
    - eanbs/sources/pages.py
    - eanbs/sources/parquet_files.py
    - eanbs/sources/reader.py
    - eanbs/sources/records.py
    - eanbs/sources/snapshot.py
    - eanbs/sources/survey.py
    - eanbs/sources/tables.py
    - eanbs/sources/text_files.py
    - eanbs/sources/workbooks.py
    - eanbs/spreadsheets.py
    - eanbs/training/baselines.py
    - eanbs/training/dataset.py
    - eanbs/training/description.py
    - eanbs/training/device.py
    - eanbs/training/encoding.py
    - eanbs/training/loop.py
    - eanbs/training/record.py
    - eanbs/verdicts.py
    - eanbs/workspace.py
    - export/eanbs_export/bundle/fusing.py
    - export/eanbs_export/bundle/head.py
    - export/eanbs_export/bundle/parity.py
    - export/eanbs_export/bundle/stage.py
    - export/eanbs_export/bundle/variants.py
    - export/eanbs_export/encoders/exporting.py
    - export/eanbs_export/encoders/fp16.py
    - export/eanbs_export/encoders/graphs.py
    - export/eanbs_export/encoders/int8.py
    - export/eanbs_export/encoders/on_cluster.py
    - export/eanbs_export/encoders/rewriting.py
    - export/eanbs_export/encoders/samples.py
    - export/eanbs_export/encoders/storing.py
    - eanbs/evaluation/model.html
    - eanbs/pages/mistakes.html
    - eanbs/pages/post.html
    - eanbs/pages/base.html
    - eanbs/pages/base.css
    params:
    - sources
    - seed
    - quality
    - dedupe
    - split
    - text
    - image
    - model
    - train
    outs:
    - bundle
    - reports/stages/export.json
  evaluate:
    desc: Measures the bundle on the test split, beside its baselines, and writes the report.
    cmd: PATH=".venv/bin:$PATH" eanbs stage evaluate
    deps:
    - artifacts/grouped.parquet
    - artifacts/splits.parquet
    - artifacts/feed.parquet
    - artifacts/images
    - artifacts/model
    - bundle
    - eanbs/bundle.py
    - eanbs/cache.py
    - eanbs/config.py
    - eanbs/copies/texts.py
    - eanbs/curation/folds.py
    - eanbs/curation/ledger.py
    - eanbs/curation/posts.py
    - eanbs/curation/shards.py
    - eanbs/encoders/contents.py
    - eanbs/encoders/encoder.py
    - eanbs/encoders/folder.py
    - eanbs/encoders/padding.py
    - eanbs/encoders/probes.py
    - eanbs/encoders/runtime.py
    - eanbs/encoders/table.py
    - eanbs/errors.py
    - eanbs/evaluation/evaluate.py
    - eanbs/evaluation/measures.py
    - eanbs/evaluation/measuring.py
    - eanbs/evaluation/mislabelled.py
    - eanbs/evaluation/outlook.py
    - eanbs/evaluation/plots.py
    - eanbs/evaluation/report.py
    - eanbs/evaluation/summary.py
    - eanbs/evaluation/workspace_report.py
    - eanbs/files.py
    - eanbs/fingerprints.py
    - eanbs/hashing.py
    - eanbs/jobs/cluster.py
    - eanbs/jobs/frame.py
    - eanbs/jobs/output.py
    - eanbs/jobs/parts.py
    - eanbs/jobs/resuming.py
    - eanbs/media/examiner.py
    - eanbs/media/open_file.py
    - eanbs/media/stills.py
    - eanbs/metrics.py
    - eanbs/pages/render.py
    - eanbs/post.py
    - eanbs/preprocessing/budget.py
    - eanbs/preprocessing/formats.py
    - eanbs/preprocessing/image_bytes.py
    - eanbs/preprocessing/images.py
    - eanbs/preprocessing/inputs.py
    - eanbs/preprocessing/ngrams.py
    - eanbs/preprocessing/picture_words.py
    - eanbs/preprocessing/pixels.py
    - eanbs/preprocessing/quality.py
    - eanbs/preprocessing/repair.py
    - eanbs/preprocessing/text.py
    - eanbs/preprocessing/tokens.py
    - eanbs/preprocessing/video.py
    - eanbs/preprocessing/wordiness.py
    - eanbs/scoring/columns.py
    - eanbs/scoring/detector.py
    - eanbs/scoring/engine.py
    - eanbs/scoring/fit.py
    - eanbs/scoring/frames.py
    - eanbs/scoring/scorer.py
    - eanbs/scoring/why.py
    - eanbs/source_code.py
    - eanbs/sources/cells.py
    - eanbs/sources/columns.py
    - eanbs/sources/delimited.py
    - eanbs/sources/flat_rows.py
    - eanbs/sources/formats.py
    - eanbs/sources/image_cells.py
    - eanbs/sources/image_files.py
    - eanbs/sources/json_files.py
    - eanbs/sources/layouts.py
    - eanbs/sources/locations.py
    - eanbs/sources/pages.py
    - eanbs/sources/parquet_files.py
    - eanbs/sources/reader.py
    - eanbs/sources/records.py
    - eanbs/sources/snapshot.py
    - eanbs/sources/survey.py
    - eanbs/sources/tables.py
    - eanbs/sources/text_files.py
    - eanbs/sources/workbooks.py
    - eanbs/spreadsheets.py
    - eanbs/training/baselines.py
    - eanbs/training/device.py
    - eanbs/training/record.py
    - eanbs/verdicts.py
    - eanbs/workspace.py
    - eanbs/evaluation/model.html
    - eanbs/pages/mistakes.html
    - eanbs/pages/post.html
    - eanbs/pages/base.html
    - eanbs/pages/base.css
    params:
    - sources
    - seed
    - quality
    - dedupe
    - split
    - text
    - image
    - model
    - train
    outs:
    - reports/predictions.parquet
    - reports/metrics.json
    - reports/confusion.csv
    - reports/mislabelled.csv
    - reports/report.html
    - reports/model_card.html
    - reports/stages/evaluate.json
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
