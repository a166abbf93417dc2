site_name: EcoRad Node
site_description: Colorectal cancer risk from CT, slides and stage.
copyright: For research use only. Not a medical device.
site_dir: build/manual
use_directory_urls: false # so that it opens from a disk, too
exclude_docs: "*.py"
hooks: [docs/gather.py, docs/reference.py]
extra_css: [manual.css]

theme:
  name: readthedocs
  highlightjs: false # it would come from the internet
  navigation_depth: 2
  sticky_navigation: false
  prev_next_buttons_location: none

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: README.md
  - Guides:
      - PACS administrator: administrator.md
      - Radiologist: radiologist.md
      - Tumour board: tumour-board.md
      - Researcher: researcher.md
  - Patients and reports:
      - safety.md
      - tables.md
      - outlines.md
      - console.md
      - report.md
      - printout.md
  - Running a node:
      - routing.md
      - cases.md
      - operations.md
      - deploy.md
  - Research:
      - scoring.md
      - slides.md
      - cohorts.md
      - training.md
  - Methods:
      - The studies: studies.md
      - methods.md
      - statistics.md
      - benchmarks.md
  - Model cards:
      - Survival model: survival-model.md
      - Nuclei network: nuclei-network.md
      - Tissue network: tissue-network.md
      - Draft outline: draft-method.md
  - Reference:
      - cli.md
      - settings.md
      - HTTP API: api.md
      - DICOM conformance: conformance.md
  - The project:
      - architecture.md
      - CONTRIBUTING.md
      - SECURITY.md
      - CHANGELOG.md
