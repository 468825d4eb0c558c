"""The data engine: models turn photos with cheap labels into COCO files to train on."""
