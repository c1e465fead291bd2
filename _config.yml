title: Invariant Causal Prediction
author: The icplib authors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*"]
bibtex_bibfiles: [book/references.bib]

repository:
  # The book's address on GitHub, such as https://github.com/OWNER/NAME. Setting it adds the
  # Binder, Colab and repository buttons: see book/manual/publishing.md.
  url: ""
  branch: main

execute:
  execute_notebooks: "off"  # tools.extensions.sources executes the chapters' texts
  stderr_output: error

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

html:
  extra_footer: Text under CC BY 4.0, code under the MIT licence.

latex:
  latex_engine: xelatex
  use_jupyterbook_latex: false
  latex_documents:
    targetname: invariant-causal-prediction.tex

sphinx:
  recursive_update: true
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx_exercise
    - sphinx_proof
    - sphinx-mathjax-offline
    - tools.extensions.downloads
    - tools.extensions.examples
    - tools.extensions.launch_buttons
    - tools.extensions.letters
    - tools.extensions.notebooks
    - tools.extensions.pdf_parts
    - tools.extensions.sources
  config:
    language: en
    nb_mime_priority_overrides: [[notebooks, text/plain, 0]]
    exercise_style: solution_follow_exercise  # a title with no link in it, which a click unfolds
    myst_heading_anchors: 3
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    default_role: literal  # `name` in a docstring is code
    autodoc_default_options: {exclude-members: set_fit_request}  # scikit-learn's own
    autodoc_preserve_defaults: true
    autodoc_member_order: bysource
    autodoc_typehints: none
    napoleon_google_docstring: false
    napoleon_use_ivar: true
    napoleon_use_param: false  # or a note shared by several parameters is repeated for each
    napoleon_use_rtype: false
    copybutton_prompt_text: '>>> |\.\.\. ?'  # copy an example's code, without prompts or output
    copybutton_prompt_is_regexp: true
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_theme_options:
      navbar_persistent: []
    latex_domain_indices: false
    latex_elements:
      papersize: a4paper
      extraclassoptions: oneside
      fncychap: ""
      fvset: \fvset{fontsize=\footnotesize}  # room for lines of 88 characters
      figure_align: H  # a figure stays under the cell that draws it
      tableofcontents: \renewcommand{\contentsname}{Contents}\sphinxtableofcontents
      preamble: |
        \addto\captionsenglish{\renewcommand{\bibname}{Works cited}}
        \makeatletter\renewcommand{\@biblabel}[1]{}\makeatother
        \let\fullsize\sphinxincludegraphics
        \renewcommand{\sphinxincludegraphics}[2][]{\fullsize[scale=0.75,#1]{#2}}
        \AddToHook{env/sphinxadmonition/before}{\needspace{7\baselineskip}}
