"""The built-in `find` model: SigLIP's two towers and the background that phrases are judged against."""
