sources:
- path: data/demo/posts.csv
  format: table
  images: null
  columns: {}
  encoding: null
  fake: []
  real: []
feed: []
demo:
  posts: 400
seed: 0
quality:
  require_image: false
  min_side: 32
  placeholders: []
  rules: 2
dedupe:
  max_per_image: 100
  encoder: facebook/dinov2-small
split:
  protocol: grouped
  seed: 0
  file: null
text:
  encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  cleaning: light
  max_tokens: 128
image:
  encoder: resnet18
  weights: null
model:
  embeddings: encoder
  filters: 64
  joint_size: 64
  similarity_size: 32
  reasoning_steps: 3
  dropout: 0.5
  blend: true
train:
  learning_rate: 0.001
  batch_size: 32
  epochs: 12
  patience: 3
  folds: 3
  precision: 0.85
  confidence: 0.95
  adversary: 0.1
  hide_modality: 0.2
nightly:
  inbox: inbox
  columns: {}
  encoding: null
  fake_share: null
  settle_seconds: 120.0
  max_bad_images: 0.1
  max_drift: 0.25
  min_groups: 20
