format: jb-book
root: notebooks/index
parts:
  - caption: Start here
    chapters:
      - file: notebooks/tour
  - caption: "Part one: the method"
    numbered: 2
    chapters:
      - file: notebooks/sem
      - file: notebooks/invariant-prediction
      - file: notebooks/glm-tests
      - file: notebooks/invariant-lasso
      - file: notebooks/identifiability
      - file: notebooks/simulations
  - caption: "Part two: practice"
    numbered: 2
    chapters:
      - file: notebooks/college
      - file: notebooks/assumptions
      - file: notebooks/does-it-work
      - file: notebooks/dependent-rows
      - file: notebooks/ratings-survival
      - file: notebooks/hidden-variables
      - file: notebooks/ancestors
      - file: notebooks/shift
      - file: notebooks/beyond-linear
      - file: notebooks/model-free
      - file: notebooks/fast-search
      - file: notebooks/own-data
  - caption: Appendices
    numbered: 1
    chapters:
      - file: notebooks/dags
      - file: book/appendices/dispersion-families
      - file: book/appendices/lasso-properties
      - file: book/appendices/tail-bounds
      - file: notebooks/degenerate-environments
      - file: book/appendices/notation
      - file: book/appendices/glossary
      - file: book/appendices/essay-map
      - file: notebooks/essay-audit
      - file: book/appendices/further-reading
      - file: book/appendices/bibliography
  - caption: Manual
    chapters:
      - file: book/manual/install
      - file: book/manual/your-data
      - file: book/manual/api
      - file: notebooks/which-test
      - file: book/manual/from-r
      - file: book/manual/limits
      - file: book/manual/benchmarks
      - file: book/manual/reproducing
      - file: book/manual/instructors
      - file: book/manual/publishing
